//! Guesses what a misspelt word was meant to be.

/// The candidate that is the fewest typing errors away from `word`, or else the shortest that contains it.
///
/// ```
/// assert_eq!(mesolith_model::nearest("mastre", ["agent", "master"].into_iter()), Some("master"));
/// ```
pub fn nearest<'a>(word: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let tolerated = (word.len() / 3).clamp(1, 3);
    let errors = |candidate: &'a str| {
        let errors = (word.len().abs_diff(candidate.len()) <= tolerated).then(|| distance(word, candidate));
        let contained = (word.len() >= 4 && candidate.contains(word)).then_some(tolerated + candidate.len());
        Some((errors.filter(|errors| *errors <= tolerated).or(contained)?, candidate))
    };
    candidates.filter_map(errors).min().map(|(_, candidate)| candidate)
}

/// How many bytes must be added, dropped, replaced, or swapped with their neighbour.
fn distance(a: &str, b: &str) -> usize {
    let (a, b) = (a.as_bytes(), b.as_bytes());
    let mut cost: Vec<Vec<usize>> = (0..=a.len()).map(|i| (i..=i + b.len()).collect()).collect();
    for i in 1..=a.len() {
        for j in 1..=b.len() {
            let replaced = cost[i - 1][j - 1] + usize::from(a[i - 1] != b[j - 1]);
            cost[i][j] = replaced.min(cost[i - 1][j] + 1).min(cost[i][j - 1] + 1);
            if i > 1 && j > 1 && (a[i - 1], a[i - 2]) == (b[j - 2], b[j - 1]) {
                cost[i][j] = cost[i][j].min(cost[i - 2][j - 2] + 1);
            }
        }
    }
    cost[a.len()][b.len()]
}
