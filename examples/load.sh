#!/usr/bin/env bash
# Prints half a year of hourly load as CSV: a daily and a weekly cycle, and noise.
LC_ALL=C awk 'BEGIN {
  srand(1)
  turn = 2 * atan2(0, -1)
  print "time,load"
  for (hour = 0; hour < 24 * 182; hour++) {
    daily = 20 * sin(turn * hour / 24) + 8 * sin(turn * hour / 12)
    weekly = int(hour / 24) % 7 < 5 ? 0 : -25
    printf "%d,%.2f\n", hour, 100 + daily + weekly + 10 * (rand() + rand() - 1)
  }
}'
