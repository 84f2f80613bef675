//! Geometry, nulls, steering and files, on 600 rows of width 768.

use anyhow::Result;
use conceptology_geometry::{
    Alignment, Cka, Correlation, Folds, KMeans, Moments, Parallel, Pca, ProbeTraining, Retrieval,
    Similarity, Standardiser, procrustes_distance, svcca,
};
use conceptology_nulls::{
    Anisotropy, Bootstrap, ColumnShuffle, MatchedGaussian, Permutation, RandomEmbeddings,
    RandomRotation, Trials, sign_flip, wilcoxon,
};
use conceptology_steering::Contrast;
use conceptology_store::{Bundle, Labelled, Precision, read_npy, write_npy};
use faer::Mat;

use crate::Timing;

const WIDTH: usize = 768;

pub fn timings(scale: usize) -> Result<Vec<Timing>> {
    let rows = 600 * scale;
    let ids = Vec::from_iter(0..rows as u32);
    let texts = Vec::from_iter(ids.chunks(1));
    let noise = |seed| RandomEmbeddings::new(WIDTH, seed).pool(&texts);
    let (a, b) = (noise(0)?, noise(0)? + noise(1)?);
    let (a, b, trials) = (a.as_ref(), b.as_ref(), Trials::new(20, 0));
    let [x, y] = [a, b].map(|rows| Vec::from_iter(rows.col(0).iter().copied()));
    let labels = Vec::from_iter(y.iter().map(|&value| value > 0.0));
    let (folds, folder) = (Folds::random(&labels, 5, 0)?, tempfile::tempdir()?);
    let (corner, file) = (|rows: &Mat<f64>| rows[(0, 0)], |name| folder.path().join(name));
    let mut all = Vec::new();

    time!(all, "standardise", Standardiser::fit(a)?.apply(a)?);
    time!(all, "PCA", Pca::fit(a, None)?);
    let translator = time!(all, "rotation", Alignment::default().fit(a, b)?);
    time!(all, "ridge", Alignment::ridge().fit(a, b)?);
    time!(all, "shared space", Alignment::default().rank(100).fit_shared(&[a, b])?);
    time!(all, "moments", Moments::new(WIDTH, WIDTH).add(a, b)?);
    time!(all, "map points", translator.map_points(a)?);
    time!(all, "SVCCA", svcca(a, b, 0.99)?);
    time!(all, "Procrustes distance", procrustes_distance(a, b)?);
    time!(
        all,
        "mean-difference probe",
        ProbeTraining::mean_difference().cross_validate(a, &labels, &folds)?
    );
    time!(all, "logistic probe", ProbeTraining::logistic().fit(a, &labels)?);
    time!(all, "LDA probe", ProbeTraining::lda().fit(a, &labels)?);
    time!(all, "k-means", KMeans::new(12, 0).fit(a)?);
    time!(all, "contrast mean", Contrast::paired(a, b)?.mean_difference()?);
    time!(all, "contrast PCA", Contrast::paired(a, b)?.principal_component()?);
    time!(all, "column shuffles", trials.run(&ColumnShuffle::new(a)?, corner)?);
    time!(all, "anisotropy draws", trials.run(&Anisotropy::new(a)?, corner)?);
    time!(all, "Gaussian draws", trials.run(&MatchedGaussian::new(a)?, corner)?);
    time!(
        all,
        "random rotations",
        trials.run(&RandomRotation::new(translator.rotation()?)?, corner)?
    );
    time!(all, "paired tests", (wilcoxon(&x, &y)?, sign_flip(&x, &y, &Trials::new(999, 0))?));
    let sum = |chosen: &[usize]| chosen.iter().map(|&row| x[row]).sum::<f64>();
    time!(all, "bootstrap", Bootstrap::new(rows).interval(&Trials::new(999, 0), 0.95, sum)?);
    time!(all, "npy", (write_npy(file("a.npy"), a)?, read_npy(file("a.npy"))?));
    let mut bundle = Bundle::new("rows");
    bundle.insert("a", a.to_owned());
    time!(
        all,
        "safetensors",
        (bundle.save(file("a.safetensors"), Precision::F64)?, Bundle::load(file("a.safetensors"))?)
    );
    let line = |row| Vec::from_iter(a.row(row).iter().map(f64::to_string)).join(",") + "\n";
    std::fs::write(file("a.csv"), String::from_iter((0..rows).map(line)))?;
    time!(all, "CSV", Labelled::read(file("a.csv"), None)?);

    // These compare every row with every other, so they should grow a hundredfold.
    let [first, second] =
        time!(all, "similarities", [Similarity::centred_cosine(a)?, Similarity::euclidean(b)?]);
    let rsa = time!(all, "RSA", first.rsa(&second, Correlation::Spearman)?);
    time!(
        all,
        "RSA permutations",
        trials.run(&Permutation::all(rows), |order| rsa.reordered(order))?
    );
    time!(all, "RSA against another cloud", rsa.against(&first)?);
    let length = Similarity::from_covariate(&x)?;
    time!(all, "partial RSA", first.partial_rsa(&second, &[&length], Correlation::Spearman)?);
    time!(all, "CKA", Cka::linear(a, b)?);
    time!(all, "mutual k-NN", first.mutual_knn(&second, 10)?);
    time!(all, "silhouette", first.silhouette(&labels)?);
    let ((a_fit, a_test), (b_fit, b_test)) = (a.split_at_row(rows / 2), b.split_at_row(rows / 2));
    let held_out =
        Alignment::default().rank(100).pair(a_fit, b_fit)?.holding_out(a_test, b_test)?;
    time!(
        all,
        "retrieval refits",
        trials.run(&Permutation::all(rows / 2), |order| held_out.top_reordered(1, order))?
    );
    time!(all, "retrieval", Retrieval::cosine(a, b)?);
    time!(
        all,
        "concept score",
        Parallel::new([("a", a.to_owned()), ("b", b.to_owned())])?.concept_score()?
    );
    Ok(all)
}
