"""The orders and block formats in which kernels read their matrices. One format a file."""
