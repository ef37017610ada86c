"""Saving and loading at URLs, against an S3-compatible server on this machine."""

import uuid

import pytest
from numpy.testing import assert_allclose

import shapframe as sf

pytestmark = pytest.mark.slow

s3fs = pytest.importorskip("s3fs")
moto_server = pytest.importorskip("moto.server")


@pytest.fixture(scope="module")
def options():
    server = moto_server.ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        server.start()
        yield {
            "endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "key": "testing",
            "secret": "testing",
            "client_kwargs": {"region_name": "us-east-1"},
            "config_kwargs": {"proxies": {}},
        }
        server.stop()


@pytest.fixture
def files(options):
    return s3fs.S3FileSystem(use_listings_cache=False, **options)


@pytest.fixture
def bucket(files):
    name = uuid.uuid4().hex
    files.call_s3("create_bucket", Bucket=name)
    return f"s3://{name}"


@pytest.fixture(scope="module")
def phi():
    return sf.from_values([[0.5, -1.0], [2.0, 3.0]], ["income", "debt"], base=1.0)


@pytest.mark.parametrize("name", ["phi.nc", "phi.zarr"])
def test_a_result_replaces_another_and_comes_back_identical(phi, bucket, options, files, name):
    url = f"{bucket}/results/{name}"
    sf.save(phi[:1], url, storage_options=options)
    sf.save(phi, url, storage_options=options)
    assert sf.load(url, storage_options=options).identical(phi)
    assert files.ls(f"{bucket}/results") == [url.removeprefix("s3://")]


def test_a_model_and_an_explainer_come_back(applicants, credit_model, bucket, options):
    rows = applicants[:5]
    credit_model.save(f"{bucket}/model.json", storage_options=options)
    loaded = sf.load_model(f"{bucket}/model.json", storage_options=options)
    assert loaded.proba(rows).equals(credit_model.proba(rows))
    explainer = sf.Explainer(credit_model)
    explainer.save(f"{bucket}/explainer.json", storage_options=options)
    loaded = sf.load_explainer(f"{bucket}/explainer.json", storage_options=options)
    assert_allclose(loaded(rows), explainer(rows))


def test_a_report_is_uploaded(phi, bucket, options, files):
    url = f"{bucket}/report.html"
    assert str(sf.report(phi, url, n_effects=0, n_rows=0, storage_options=options)) == url
    assert b"<h1>Model explanation</h1>" in files.cat_file(url)


def test_a_cluster_writes_to_the_store(applicants, credit_model, bucket, options):
    import dask.dataframe as dd
    from distributed import Client

    rows, url = applicants[:40], f"{bucket}/phi.zarr"
    local = {"host": "127.0.0.1", "dashboard_address": None}
    with Client(n_workers=1, threads_per_worker=2, processes=False, protocol="tcp://", **local):
        lazy = dd.from_pandas(rows, npartitions=2).xai.explain(credit_model)
        lazy.xai.save(url, storage_options=options)
        loaded = sf.load(url, lazy=True, storage_options=options)
        assert_allclose(loaded.compute(), sf.explain(rows, credit_model), atol=1e-12)


def test_a_failed_save_leaves_the_old_store_whole(phi, bucket, options, files):
    def fail(block):
        raise RuntimeError("lost")

    url, lazy = f"{bucket}/phi.zarr", phi.chunk()
    sf.save(phi, url, storage_options=options)
    before = files.find(bucket)
    failing = lazy.copy(data=lazy.data.map_blocks(fail, meta=lazy.data._meta))
    with pytest.raises(RuntimeError, match="lost"):
        sf.save(failing, url, storage_options=options)
    assert sf.load(url, storage_options=options).identical(phi)
    assert files.find(url) == before


def test_other_objects_are_left_alone_and_named(phi, bucket, options, files):
    files.pipe_file(f"{bucket}/notes.zarr/notes.txt", b"mine")
    files.pipe_file(f"{bucket}/notes.nc", b"mine")
    with pytest.raises(FileExistsError, match="not a saved result"):
        sf.save(phi, f"{bucket}/notes.zarr", storage_options=options)
    with pytest.raises(sf.FileFormatError, match=f"{bucket}/notes.nc"):
        sf.load(f"{bucket}/notes.nc", storage_options=options)
    with pytest.raises(FileNotFoundError, match=f"{bucket}/absent.nc"):
        sf.load(f"{bucket}/absent.nc", storage_options=options)


@pytest.mark.parametrize("name", ["phi.nc", "phi.zarr"])
def test_other_file_systems_work_too(phi, tmp_path, name):
    for folder in (tmp_path.as_uri(), f"memory://{tmp_path.name}"):
        for _ in range(2):
            sf.save(phi, f"{folder}/{name}")
        assert sf.load(f"{folder}/{name}").identical(phi)
    assert sf.load(tmp_path / name).identical(phi)
    with pytest.raises(ValueError, match="is for a URL"):
        sf.save(phi, tmp_path / name, storage_options={"key": "testing"})
