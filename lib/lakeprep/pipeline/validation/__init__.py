"""Great Expectations suites, evaluated before anything is published."""
