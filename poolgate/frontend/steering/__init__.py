"""What running pilots show, fed back: how many I/O jobs a link feeds, and which pilots suit."""
