//! What each route does, once it is authorised. A handler takes a typed request, whatever its transport.

pub mod accounts;
pub mod applications;
pub mod automation;
pub mod certificates;
pub mod compiled;
pub mod diagnosis;
pub mod fleet;
pub mod flux;
pub mod kinds;
pub mod lists;
pub mod logs;
pub mod objects;
pub mod operations;
pub mod overview;
mod polling;
pub mod previews;
pub mod profiles;
pub mod projects;
pub mod registered;
pub mod repositories;
mod schemas;
pub mod server_side_diff;
pub mod session;
pub mod sets;
mod shard;
pub mod uploads;
