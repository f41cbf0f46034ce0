"""One package for each kind of subject: how to find, read and exercise it. They judge nothing."""
