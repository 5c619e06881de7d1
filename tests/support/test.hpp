#pragma once

// What every test includes.

#include <adverb/runtime.hpp>

#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <string>
#include <vector>

#include "support/child_process.hpp"
#include "support/environment.hpp"
#include "support/printing.hpp"
#include "support/resources.hpp"
#include "support/run.hpp"
