//! Health: the offline command, and waves that wait for operators.

mod offline;
