"""Sizes past which data is refused. Each is above real use; docs/data.md states them."""

MAX_PIXELS = 80_000_000  # of an image or a video frame
MAX_IMAGE_BYTES = 256 * 2**20  # of an encoded image, and of anything fetched from a URL
MAX_DOWNLOAD_SECONDS = 300
MAX_MEDIA = 512  # images and videos in a record
MAX_TURNS = 2000
MAX_TEXT_CHARACTERS = 2_000_000  # of a record's turns together; more would take gigabytes to tokenize
MAX_MARKERS = 1000  # points or boxes in a record
MAX_FRAMES = 8192  # of a video given as a list of images
MAX_ROW_CHARACTERS = 64 * 2**20  # of a JSON line or array item, which may hold base64 images
MAX_NESTING = 200  # of JSON lists and objects; the parser's own limit
