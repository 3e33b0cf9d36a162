"""Builds the Great Expectations Data Docs site for a run's suites and results."""

import tempfile
from pathlib import Path
from types import CodeType
from typing import Any

import great_expectations as gx
from great_expectations.core import RunIdentifier
from great_expectations.data_context.types.resource_identifiers import (
    ExpectationSuiteIdentifier,
    ValidationResultIdentifier,
)
from great_expectations.render.view import DefaultJinjaIndexPageView, DefaultJinjaPageView
from jinja2.bccache import Bucket, BytecodeCache

from lakeprep.pipeline.validation.gx_runner import SuiteResult, open_gx_context

_COMPILED_TEMPLATES: dict[str, CodeType | None] = {}


class _TemplateCache(BytecodeCache):
    def load_bytecode(self, bucket: Bucket) -> None:
        bucket.code = _COMPILED_TEMPLATES.get(bucket.key)

    def dump_bytecode(self, bucket: Bucket) -> None:
        _COMPILED_TEMPLATES[bucket.key] = bucket.code


class PageView(DefaultJinjaPageView):
    """Compiles each template once per process. By default each view does, which is most of a site's build time."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.env.bytecode_cache = _TemplateCache()


class IndexView(PageView, DefaultJinjaIndexPageView):
    pass


def build_data_docs(suite_results: list[SuiteResult], run_id: str) -> dict[str, bytes]:
    """Return the content of each file of the site, by a path that starts with `data_docs/`."""
    run_key = RunIdentifier(run_name=run_id)
    with open_gx_context() as context, tempfile.TemporaryDirectory() as directory:
        for evaluated in suite_results:
            suite_id = ExpectationSuiteIdentifier(evaluated.suite.name)
            evaluated.result.meta.update(run_id=run_key.to_json_dict(), great_expectations_version=gx.__version__)
            context.expectations_store.set(suite_id, evaluated.suite)
            result_id = ValidationResultIdentifier(suite_id, run_key, "prepared")
            context.validation_results_store.set(result_id, evaluated.result)
        page, index = ({"view": {"module_name": __name__, "class_name": x.__name__}} for x in (PageView, IndexView))
        site = {
            "class_name": "SiteBuilder",
            "show_how_to_buttons": False,
            "store_backend": {"class_name": "TupleFilesystemStoreBackend", "base_directory": directory},
            "site_index_builder": {"class_name": "DefaultSiteIndexBuilder", **index},
            "site_section_builders": {"expectations": page, "validations": page},
        }
        context.add_data_docs_site("lakeprep", site)
        context.build_data_docs(["lakeprep"])
        pages = (path for path in Path(directory).rglob("*") if path.is_file())
        return {f"data_docs/{path.relative_to(directory).as_posix()}": path.read_bytes() for path in pages}
