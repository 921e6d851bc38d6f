"""Where a report comes from. Each module has a read() that fills in its part."""
