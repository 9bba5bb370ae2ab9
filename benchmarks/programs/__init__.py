"""What runs in processes of its own. The `sdk_` programs run in the peers' environment, which has no anya2a."""
