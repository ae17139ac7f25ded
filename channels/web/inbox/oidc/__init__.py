"""Sign-in through OpenID Connect. Only `provider` needs the extra, and only `pages` the web framework."""
