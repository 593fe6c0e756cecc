mod caching;
mod unpacking;
