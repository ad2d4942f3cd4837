"""Peano (Z) order for any width and height: that of the enclosing square, less what is outside."""

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t

ctypedef fused Pixel:
    uint8_t
    uint16_t
    uint32_t
    uint64_t

cdef enum:
    TILE = 16

cdef uint8_t ROWS[TILE * TILE]
cdef uint8_t COLUMNS[TILE * TILE]
for place in range(TILE * TILE):
    COLUMNS[place] = sum([(place >> 2 * bit & 1) << bit for bit in range(4)])
    ROWS[place] = sum([(place >> 2 * bit + 1 & 1) << bit for bit in range(4)])


def to_line(const Pixel[:, ::1] image, Pixel[::1] line):
    with nogil:
        copy(<Pixel*>&image[0, 0], &line[0], image.shape[0], image.shape[1], image.shape[1], True)


def to_image(const Pixel[::1] line, Pixel[:, ::1] image):
    with nogil:
        copy(&image[0, 0], <Pixel*>&line[0], image.shape[0], image.shape[1], image.shape[1], False)


cdef void copy(
    Pixel* image, Pixel* line, int64_t height, int64_t width, int64_t stride, bint is_to_line
) noexcept nogil:
    cdef int64_t place, quadrant, rows, columns, half = TILE
    cdef Pixel* pixel
    if max(height, width) <= TILE:
        for place in range(TILE * TILE):
            if ROWS[place] < height and COLUMNS[place] < width:
                pixel = image + ROWS[place] * stride + COLUMNS[place]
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
            copy(pixel, line, rows, columns, stride, is_to_line)
            line += rows * columns
