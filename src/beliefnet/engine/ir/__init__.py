"""The intermediate representation: factors, query specifications, programs and circuits."""
