#pragma once

// Includes all of adverb's public API: the runtime, the verbs layer and the network layer.

#include <adverb/net.hpp>
#include <adverb/runtime.hpp>
#include <adverb/verbs.hpp>
