//! What each route does, once it is authorised. Requests and answers are JSON on every transport.

pub mod accounts;
pub mod applications;
pub mod automation;
pub mod diagnosis;
pub mod fleet;
pub mod kinds;
pub mod lists;
pub mod logs;
pub mod objects;
pub mod operations;
pub mod overview;
pub mod previews;
pub mod projects;
pub mod registered;
pub mod session;
pub mod sets;
mod shard;
