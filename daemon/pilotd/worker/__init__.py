"""The program that runs on a pool's node, and what both ends of its link share.

The daemon sends it to each node, so it imports only the standard library.
"""
