"""The posterior over matchings, and the EM fit and standard errors that `soft_altmin` builds on it."""
