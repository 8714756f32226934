//! Turns Applications into intents, and reports into status.
