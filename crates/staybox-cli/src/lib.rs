//! The staybox command line.
