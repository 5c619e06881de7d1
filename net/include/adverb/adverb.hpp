#pragma once

// All of adverb.

#include <adverb/net.hpp>
#include <adverb/runtime.hpp>
#include <adverb/verbs.hpp>
