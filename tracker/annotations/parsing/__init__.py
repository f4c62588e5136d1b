"""What all readers share: tokenising, header detection, validation and assembly."""
