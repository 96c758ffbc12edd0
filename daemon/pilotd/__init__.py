"""The pilotd daemon. Its modules are private: use pilotd_protocol and pilotd_client."""
