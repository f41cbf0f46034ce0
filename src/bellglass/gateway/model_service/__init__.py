"""The model that an agent talks to: a script, a recording, or a real provider behind the broker.

Only `POST` to an API's inference paths is served, for the one chosen model, and other headers and query parameters than
a short list are dropped. Input is charged on arrival, so parallel requests count, but answers under way can pass the
cap. The real key is removed from answers, also across chunks and encoded, so compressed answers and redirects are
refused.

A key of under 8 characters, such as `ollama`, is sent to any server that the user names, and since it could be a word
it is removed only from error messages. A record keeps only an address's scheme, host and port.
"""
