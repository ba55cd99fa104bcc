"""The playground: a local server that runs the library's algorithms, and the page that draws them."""
