"""The back end that runs a compiled design on the device."""
