"""The terms in which an operation describes its checks, its samples and its benchmark."""
