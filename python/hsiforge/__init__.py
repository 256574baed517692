from hsiforge.ops.mix import mix
from hsiforge.ops.total_variation import total_variation
