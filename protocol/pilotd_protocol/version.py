__version__ = "0.2.0"

# The API only grows, so this stays 1. `client.hello` lists the features of a daemon.
API_VERSION = 1
