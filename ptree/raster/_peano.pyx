"""Conversion between an image and a *line* of its pixels in Peano order (Z-order).

Peano order visits the four quadrants of a square in turn, and each of them in the same way. An
image of any other shape takes the order of the smallest enclosing square whose side is a power of
two, and skips the positions outside the image.
"""

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t

ctypedef fused Pixel:
    uint8_t
    uint16_t
    uint32_t
    uint64_t

cdef enum:
    TILE_BITS = 4
    TILE_SIDE = 1 << TILE_BITS  # the recursion stops at tiles of this side

# The position of each pixel of a tile. The even bits of its index are the column, the odd the row.
cdef uint8_t TILE_ROWS[TILE_SIDE * TILE_SIDE]
cdef uint8_t TILE_COLUMNS[TILE_SIDE * TILE_SIDE]
for index in range(TILE_SIDE * TILE_SIDE):
    TILE_COLUMNS[index] = sum([(index >> (2 * bit) & 1) << bit for bit in range(TILE_BITS)])
    TILE_ROWS[index] = sum([(index >> (2 * bit + 1) & 1) << bit for bit in range(TILE_BITS)])


def to_line(const Pixel[:, ::1] image, Pixel[::1] line):
    """Copy the pixels of `image` into `line`, which must have room for them all."""
    cdef int64_t height = image.shape[0], width = image.shape[1]
    with nogil:
        copy_pixels(<Pixel*>&image[0, 0], &line[0], height, width, width, True)


def to_image(const Pixel[::1] line, Pixel[:, ::1] image):
    """Fill `image` from `line`, which must have as many pixels."""
    cdef int64_t height = image.shape[0], width = image.shape[1]
    with nogil:
        copy_pixels(&image[0, 0], <Pixel*>&line[0], height, width, width, False)


cdef void copy_pixels(
    Pixel* image, Pixel* line, int64_t height, int64_t width, int64_t stride, bint is_to_line
) noexcept nogil:
    cdef int64_t index, quadrant, rows, columns, half = TILE_SIDE
    cdef Pixel* pixel
    if max(height, width) <= TILE_SIDE:
        for index in range(TILE_SIDE * TILE_SIDE):
            if TILE_ROWS[index] < height and TILE_COLUMNS[index] < width:
                pixel = image + TILE_ROWS[index] * stride + TILE_COLUMNS[index]
                if is_to_line:
                    line[0] = pixel[0]
                else:
                    pixel[0] = line[0]
                line += 1
        return
    while 2 * half < max(height, width):
        half *= 2
    for quadrant in range(4):
        rows = min(half, height - quadrant // 2 * half)
        columns = min(half, width - quadrant % 2 * half)
        if rows > 0 and columns > 0:
            pixel = image + half * (quadrant // 2 * stride + quadrant % 2)
            copy_pixels(pixel, line, rows, columns, stride, is_to_line)
            line += rows * columns
