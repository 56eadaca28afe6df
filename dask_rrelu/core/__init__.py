"""The mathematics and the records that every layer shares."""
