#pragma once

inline constexpr int scale = 1000;
