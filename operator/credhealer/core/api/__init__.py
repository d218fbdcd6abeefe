"""The reasons that users see, and how metadata, times and text are read and shown."""
