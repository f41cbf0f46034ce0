"""What a detector needs beside an event: processes, actors, places and contents."""
