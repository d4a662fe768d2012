// Everything that rounds, saturates or accumulates.
#pragma once
