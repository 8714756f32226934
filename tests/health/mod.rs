//! Health: the offline command, waves that wait for operators, and actions.

mod actions;
mod offline;
mod scripts;
mod waves;
