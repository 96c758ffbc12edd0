"""A package, so that the browser stops once these tests are over."""
