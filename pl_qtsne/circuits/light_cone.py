"""Which gates and wires each readout depends on."""

from functools import lru_cache
from typing import NamedTuple

from pl_qtsne.circuits.batch import Structure, map_wires
from pl_qtsne.circuits.gates import Gate, commuting_paulis
from pl_qtsne.circuits.readouts import Setting, Word, settings_for


class LightCones(NamedTuple):
    """A bit mask for each gate and each wire. Bit t is set if Pauli word t may depend on it."""

    of_gates: tuple[int, ...]
    of_wires: tuple[int, ...]


@lru_cache(maxsize=256)
def light_cones(structure: Structure) -> LightCones:
    """Propagate all Pauli words backwards through the circuit, skipping gates that commute.

    For each wire and each Pauli we keep the words that may hold that Pauli there. A gate misses a
    word if, on each of the gate's wires, the word holds only Paulis that commute with the gate.
    """
    holds = [dict.fromkeys("XYZ", 0) for _ in range(structure.n_wires)]
    for position, word in enumerate(structure.words):
        for wire, pauli in word:
            holds[wire][pauli] |= 1 << position

    of_gates = []
    for gate in reversed(structure.gates):
        commuting = list(zip(gate.wires, commuting_paulis(gate.kind), strict=True))
        reached = 0
        for wire, harmless in commuting:
            for pauli in "XYZ":
                reached |= 0 if pauli in harmless else holds[wire][pauli]
        of_gates.append(reached)
        for wire, harmless in commuting:
            # A gate that commutes with one Pauli can only multiply the word's by that one.
            mixed = reached if not harmless else 0
            for pauli in "XYZ":
                mixed |= 0 if pauli in harmless else holds[wire][pauli]
            for pauli in "XYZ":
                holds[wire][pauli] |= reached if pauli in harmless else mixed
    of_wires = [paulis["X"] | paulis["Y"] | paulis["Z"] for paulis in holds]
    return LightCones(tuple(reversed(of_gates)), tuple(of_wires))


class WordCones(NamedTuple):
    """Two bit masks for each Pauli word. Bit k is set if it may depend on gate k, or on wire k."""

    gates: list[int]
    wires: list[int]


@lru_cache(maxsize=256)
def cones_by_word(structure: Structure) -> WordCones:
    """`light_cones`, transposed."""

    def transposed(masks: tuple[int, ...]) -> list[int]:
        by_word = [0] * len(structure.words)
        for k, words in enumerate(masks):
            while words:
                by_word[(words & -words).bit_length() - 1] |= 1 << k
                words &= words - 1
        return by_word

    return WordCones(*map(transposed, light_cones(structure)))


def separate_parts(structure: Structure) -> list[list[Word]]:
    """For each Pauli word, its factors whose light cones share no wire."""
    letters = tuple(dict.fromkeys((letter,) for word in structure.words for letter in word))
    wires_of = dict(
        zip(letters, cones_by_word(structure._replace(words=letters)).wires, strict=True)
    )
    factors = []
    for word in structure.words:
        parts: dict[int, Word] = {}
        for letter in word:
            wires, part = wires_of[letter,], [letter]
            for met in [other for other in parts if other & wires]:
                wires, part = wires | met, [*parts.pop(met), *part]
            parts[wires] = tuple(sorted(part))
        factors.append(list(parts.values()))
    return factors


@lru_cache(maxsize=256)
def without_idle_gates(structure: Structure) -> Structure:
    """The structure less the gates that no readout depends on. Parameter indices are kept."""
    cones = zip(structure.gates, light_cones(structure).of_gates, strict=True)
    return structure._replace(gates=tuple(gate for gate, words in cones if words))


@lru_cache(maxsize=256)
def without_idle_wires(structure: Structure) -> Structure:
    """The structure on only the wires that readouts depend on, renumbered in their order."""
    kept = [wire for wire, words in enumerate(light_cones(structure).of_wires) if words]
    number = {wire: k for k, wire in enumerate(kept)}
    words = tuple(tuple((number[w], pauli) for w, pauli in word) for word in structure.words)
    return Structure(len(kept), map_wires(without_idle_gates(structure).gates, number), words)


@lru_cache(maxsize=64)
def circuits_to_sample(structure: Structure) -> tuple[tuple[Setting, tuple[Gate, ...]], ...]:
    """Each measurement setting, with the gates in its light cone and its basis rotations."""
    found = []
    for setting in settings_for(structure.words):
        read = structure._replace(words=tuple(structure.words[k] for k in setting.members))
        found.append((setting, without_idle_gates(read).gates + setting.rotations))
    return tuple(found)
