"""SHA-256's constants (FIPS 180-4, 4.2.2 and 5.3.3): the fractions of the first primes' square and cube roots."""

BLOCK = 64

_PRIMES = [number for number in range(2, 312) if all(number % factor for factor in range(2, min(number, 18)))]

INITIAL_STATE = [int(prime ** (1 / 2) % 1 * 2**32) for prime in _PRIMES[:8]]
ROUND_CONSTANTS = [int(prime ** (1 / 3) % 1 * 2**32) for prime in _PRIMES]
