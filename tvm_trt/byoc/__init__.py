"""What both front ends share of TVM's BYOC flow: composites, and from functions to a container."""
