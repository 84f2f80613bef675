//! A synthetic world of creatures, and two languages with disjoint alphabets that describe it
//! (section 7b).

use std::collections::BTreeSet;

use conceptology_nulls::Rng;
use conceptology_nulls::rand::seq::SliceRandom;
use conceptology_nulls::rand::{RngExt, SeedableRng};

const FAMILY_COUNT: usize = 6;
const GENERA_PER_FAMILY: usize = 4;
const CREATURES_PER_GENUS: usize = 4;
const TRAIT_COUNT: usize = 8;
const VALUES_PER_TRAIT: usize = 6;
/// The probability that a trait is redrawn from a family to a genus, and again to a creature.
const MUTATION_RATE: f64 = 0.3;

// Word classes 1 to 3 hold values and verbs, which each language divides differently.
const NAME_CLASS: usize = 0;
const PARTICLE_CLASS: usize = 4;

type TraitValues = [usize; TRAIT_COUNT];

/// Creatures that inherit their traits down a tree, so that some are more similar than others.
#[derive(Clone, Debug)]
pub struct World {
    creatures: Vec<TraitValues>,
}

/// A way to describe a [`World`]. The two differ in grammar, vocabulary and trait frequencies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// In Latin letters. A sentence is a name, a verb and a value; or the reverse; or it names two
    /// creatures of one genus. Every trait is equally frequent.
    Latin,
    /// In Greek letters. A sentence has a name, a particle and two facts, each with its verb last.
    /// A value takes two words, of which the second has two synonyms. Early traits are more frequent.
    Greek,
}

impl World {
    /// The creatures are numbered in depth-first order of the tree.
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::seed_from_u64(seed);
        let families = draw_children(&[[0; TRAIT_COUNT]], FAMILY_COUNT, 1.0, &mut rng);
        let genera = draw_children(&families, GENERA_PER_FAMILY, MUTATION_RATE, &mut rng);
        Self { creatures: draw_children(&genera, CREATURES_PER_GENUS, MUTATION_RATE, &mut rng) }
    }

    /// An independent world whose creatures are also permuted, so that it does not share even the
    /// tree structure of [`World::new`]. Describe it in Greek, which mentions no genera.
    pub(super) fn new_unrelated(seed: u64) -> Self {
        let mut world = Self::new(!seed);
        world.creatures.shuffle(&mut Rng::seed_from_u64(seed));
        world
    }

    /// Each creature's name.
    pub(super) fn list_names(&self, language: Language) -> Vec<String> {
        (0..self.creatures.len())
            .map(|creature| language.spell_word(NAME_CLASS, creature))
            .collect()
    }

    /// `count_per_creature` sentences about the first creature, then about the second, and so on.
    pub fn draw_sentences(
        &self,
        language: Language,
        count_per_creature: usize,
        seed: u64,
    ) -> Vec<String> {
        let mut rng = Rng::seed_from_u64(seed);
        let draw_sentence = |index| match language {
            Language::Latin => self.draw_latin_sentence(index / count_per_creature, &mut rng),
            Language::Greek => self.draw_greek_sentence(index / count_per_creature, &mut rng),
        };
        (0..self.creatures.len() * count_per_creature).map(draw_sentence).collect()
    }

    fn draw_latin_sentence(&self, creature: usize, rng: &mut Rng) -> String {
        let spell = |class, index| Language::Latin.spell_word(class, index);
        let trait_index = rng.random_range(0..TRAIT_COUNT);
        let name = spell(NAME_CLASS, creature);
        let value =
            spell(1, trait_index * VALUES_PER_TRAIT + self.creatures[creature][trait_index]);
        let genus_start = creature - creature % CREATURES_PER_GENUS;
        let relative = genus_start + rng.random_range(0..CREATURES_PER_GENUS);
        let words = match rng.random_range(0..10) {
            0 => [name, spell(PARTICLE_CLASS, 0), spell(NAME_CLASS, relative)],
            1 | 2 => [value, spell(3, trait_index), name],
            _ => [name, spell(2, trait_index), value],
        };
        words.join(" ")
    }

    fn draw_greek_sentence(&self, creature: usize, rng: &mut Rng) -> String {
        let spell = |class, index| Language::Greek.spell_word(class, index);
        let mut words = vec![spell(NAME_CLASS, creature), spell(PARTICLE_CLASS, 0)];
        for _ in 0..2 {
            let trait_index =
                rng.random_range(0..TRAIT_COUNT).min(rng.random_range(0..TRAIT_COUNT + 2));
            let (value, synonym) = (self.creatures[creature][trait_index], rng.random_range(0..2));
            words.extend([
                spell(1, trait_index * 2 + value / 3),
                spell(2, (trait_index * 3 + value % 3) * 2 + synonym),
                spell(3, trait_index),
            ]);
        }
        words.join(" ")
    }
}

impl Language {
    /// Three letters that encode the word's `class` and `index`.
    fn spell_word(self, class: usize, index: usize) -> String {
        let first_letter = if self == Self::Latin { 'a' } else { 'α' } as u32;
        let digits = [class, index / 16, index % 16].into_iter();
        digits.filter_map(|digit| char::from_u32(first_letter + digit as u32)).collect()
    }
}

fn draw_children(
    parents: &[TraitValues],
    count_per_parent: usize,
    mutation_rate: f64,
    rng: &mut Rng,
) -> Vec<TraitValues> {
    let mut mutate = |value| match rng.random_bool(mutation_rate) {
        true => rng.random_range(0..VALUES_PER_TRAIT),
        false => value,
    };
    let copies = parents.iter().flat_map(|&parent| vec![parent; count_per_parent]);
    copies.map(|traits| traits.map(&mut mutate)).collect()
}

/// The characters other than the space that occur in both corpora.
pub fn find_shared_symbols(first: &[String], second: &[String]) -> Vec<char> {
    let collect_symbols =
        |corpus: &[String]| BTreeSet::from_iter(corpus.iter().flat_map(|text| text.chars()));
    let shared = &collect_symbols(first) & &collect_symbols(second);
    shared.into_iter().filter(|&symbol| symbol != ' ').collect()
}
