//! Add-ons by cluster label.
