"""The lowering of each family of ops, which the rules of both front ends share."""
