"""Self-contained pages of charts. A `recorder` keeps what they need of a stream, and `page` writes them."""
