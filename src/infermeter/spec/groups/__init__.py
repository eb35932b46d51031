"""The options, in groups. Only a whole `Spec` is ever made, so they generate no methods, which takes time."""
