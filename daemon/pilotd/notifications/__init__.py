"""Telling the operator what waits, has failed or has finished."""
