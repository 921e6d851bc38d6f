"""The pilot. It travels as a zipapp, so it uses only the standard library, and Python 3.9."""
