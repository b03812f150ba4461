"""Buildings as an agent knows them: from one channel of the `geometry` raster."""

from isac_gym.compute import Row, helper
from isac_gym.compute.maths import Real, cispi, norm, real
from isac_gym.sensors.rasters import Grid

RAY_STEP_CELLS = 0.5


@helper
def _indoors(buildings: Row, grid: Grid, x_m: Real, y_m: Real) -> bool:
    last = real(len(buildings)) - 1.001
    column = min(max((x_m - grid[0]) / grid[2] - 0.5, 0.0), last)
    row = min(max((grid[1] - y_m) / grid[3] - 0.5, 0.0), last)
    c, r = int(column), int(row)
    right, down = column - real(c), row - real(r)
    upper = (1.0 - right) * real(buildings[r, c]) + right * real(buildings[r, c + 1])
    lower = (1.0 - right) * real(buildings[r + 1, c]) + right * real(buildings[r + 1, c + 1])
    return (1.0 - down) * upper + down * lower > 127.5


@helper
def outdoors(buildings: Row, grid: Grid, x_m: Real, y_m: Real) -> tuple[Real, Real]:
    """The nearest place to a point that is on the map, and a little clear of its buildings."""
    cells = real(len(buildings))
    x_m, y_m = min(max(x_m, grid[0]), grid[0] + cells * grid[2]), min(max(y_m, grid[1] - cells * grid[3]), grid[1])
    if _indoors(buildings, grid, x_m, y_m):
        for ring in range(1, 8):
            for turn in range(8):
                cos, sin = cispi(0.5 * real(turn) + 0.25 * real(turn // 4))
                if not _indoors(buildings, grid, x_m + real(ring) * cos, y_m + real(ring) * sin):
                    return x_m + real(ring + 1) * cos, y_m + real(ring + 1) * sin
    return x_m, y_m


@helper
def walled_off(buildings: Row, grid: Grid, start: Row, x_m: Real, y_m: Real) -> bool:
    """Whether a march to a point meets a building. It skips a cell at the `start`, which may be on a wall."""
    dx, dy = x_m - start[0], y_m - start[1]
    steps = int(norm(dx / grid[2], dy / grid[3]) / RAY_STEP_CELLS)
    for k in range(2, steps):
        share = real(k) / real(steps)
        if _indoors(buildings, grid, start[0] + share * dx, start[1] + share * dy):
            return True
    return False
