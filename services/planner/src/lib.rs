//! Compares desired with live state and starts operations.
