"""The choices made from the data: the map, the kernel, the ridge and the landmark count."""
