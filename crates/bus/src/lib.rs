//! How services reach each other: JetStream events, manifest bundles and gRPC.
